AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: lakereflex turns JSON that lands in S3 into Parquet tables in Glue.

Parameters:
  SourceBucket:
    Type: String
    Description: The bucket that JSON lands in. An existing one must send its events to EventBridge.
  SourcePrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/].*/)?$
    Description: The folder above all of the config's sources, such as raw/. Empty is the whole bucket.
  CreateSourceBucket:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to make the source bucket, which then triggers the function directly.
  LakeBucket:
    Type: String
    Description: The existing bucket that holds the tables. It may be the source bucket.
  LakePrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/].*/)?$
    Description: The folder above all of the config's targets, such as lake/. Empty is the whole bucket.
  ConfigBucket:
    Type: String
    Description: The bucket that holds the config.
  ConfigKey:
    Type: String
    Default: lakereflex.toml
  Database:
    Type: String
    Default: lake
    AllowedPattern: ^[a-z0-9_]+$
    Description: The Glue database that the config names. The function creates it if it is missing.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  MemorySize:
    Type: Number
    Default: 1769
    MinValue: 512
    MaxValue: 10240
    Description: In MB. Lambda gives one processor for each 1,769.
  MaximumConcurrency:
    Type: Number
    Default: 20
    MinValue: 2
    MaxValue: 1000
    Description: How many functions the queue may run at once.

Conditions:
  MakesBucket: !Equals [!Ref CreateSourceBucket, "true"]
  UsesQueue: !Not [!Condition MakesBucket]
  HasSourcePrefix: !Not [!Equals [!Ref SourcePrefix, ""]]

Resources:
  ConvertFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-convert
    Properties:
      CodeUri: ./
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: 900
      # An object's Parquet waits here until its schema is agreed.
      EphemeralStorage:
        Size: 10240
      Role: !GetAtt ConvertRole.Arn
      LoggingConfig:
        LogGroup: !Ref ConvertLogs
      # Takes the events of a direct trigger that failed three times.
      DeadLetterQueue:
        Type: SQS
        TargetArn: !GetAtt ConvertDeadLetters.Arn
      Environment:
        Variables:
          LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}

  ConvertLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: 30

  ConvertRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: convert
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadSourcesAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SourceBucket}/${SourcePrefix}*
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              # Without it, S3 answers a missing key with 403 and not 404.
              - Sid: TellMissingFromDenied
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SourceBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${LakeBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              - Sid: KeepTables
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket}/${LakePrefix}*
              # A batch call may be checked under its own name or its single form's, so both are granted.
              - Sid: KeepCatalog
                Effect: Allow
                Action:
                  - glue:CreateDatabase
                  - glue:GetTable
                  - glue:CreateTable
                  - glue:UpdateTable
                  - glue:GetPartitions
                  - glue:GetPartition
                  - glue:BatchGetPartition
                  - glue:CreatePartition
                  - glue:BatchCreatePartition
                  - glue:UpdatePartition
                  - glue:BatchUpdatePartition
                  - glue:DeletePartition
                  - glue:BatchDeletePartition
                Resource:
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Database}
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Database}/*
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ConvertLogs.Arn
              - Sid: SendDeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt ConvertDeadLetters.Arn
              - !If
                - UsesQueue
                - Sid: TakeEvents
                  Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: !GetAtt ConvertQueue.Arn
                - !Ref AWS::NoValue

  ConvertDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  # An existing bucket: EventBridge, then the queue, then the function.
  ConvertQueue:
    Type: AWS::SQS::Queue
    Condition: UsesQueue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # Six times the function's timeout, as Lambda's guide asks.
      VisibilityTimeout: 5400
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt ConvertDeadLetters.Arn
        maxReceiveCount: 5

  ConvertRule:
    Type: AWS::Events::Rule
    Condition: UsesQueue
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created, Object Restore Completed]
        detail:
          bucket:
            name: [!Ref SourceBucket]
          object:
            key:
              - !If [HasSourcePrefix, { prefix: !Ref SourcePrefix }, { exists: true }]
      Targets:
        - Id: convert
          Arn: !GetAtt ConvertQueue.Arn

  ConvertQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: UsesQueue
    Properties:
      Queues: [!Ref ConvertQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt ConvertQueue.Arn
            Condition:
              ArnEquals: { "aws:SourceArn": !GetAtt ConvertRule.Arn }

  ConvertQueueSource:
    Type: AWS::Lambda::EventSourceMapping
    Condition: UsesQueue
    Properties:
      FunctionName: !Ref ConvertFunction
      EventSourceArn: !GetAtt ConvertQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref MaximumConcurrency

  # A new bucket: it triggers the function directly.
  NewSourceBucket:
    Type: AWS::S3::Bucket
    Condition: MakesBucket
    DependsOn: ConvertBucketPermission
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Ref SourceBucket
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration:
        LambdaConfigurations:
          - Event: s3:ObjectCreated:*
            Function: !GetAtt ConvertFunction.Arn
            Filter: !If
              - HasSourcePrefix
              - S3Key:
                  Rules: [{ Name: prefix, Value: !Ref SourcePrefix }]
              - !Ref AWS::NoValue

  ConvertBucketPermission:
    Type: AWS::Lambda::Permission
    Condition: MakesBucket
    Properties:
      FunctionName: !Ref ConvertFunction
      Action: lambda:InvokeFunction
      Principal: s3.amazonaws.com
      SourceAccount: !Ref AWS::AccountId
      SourceArn: !Sub arn:${AWS::Partition}:s3:::${SourceBucket}

Outputs:
  ConvertFunction:
    Value: !Ref ConvertFunction
  DeadLetterQueue:
    Description: Events whose objects could not be converted. The function's log has the cause.
    Value: !Ref ConvertDeadLetters
